//! The one table behind key dispatch, the footer and the help.

use super::command::Key::{self, Char, Ctrl};
use super::state::{LinksPane, Tab};

/// Where a binding holds. Several scopes are active at once; the first match wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Always,
    Screens,
    Loads,
    Replay,
    Tab(Tab),
    Versus,
    Editor,
    Filter,
    Question,
    Sheet,
}

impl Scope {
    pub fn title(self) -> &'static str {
        match self {
            Self::Always | Self::Screens => "Everywhere",
            Self::Loads => "Loads",
            Self::Replay => "Replay",
            Self::Tab(tab) => tab.name(),
            Self::Versus => "NVLink against PCIe",
            Self::Editor => "Load editor",
            Self::Filter => "Filter",
            Self::Question => "Questions",
            Self::Sheet => "Help and details",
        }
    }
}

/// Steps are signed: negative is up, left or back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    Redraw,
    Help,
    Back,
    Accept,
    Show(Tab),
    NextTab(isize),
    Vertical(isize),
    Horizontal(isize),
    Page(isize),
    Zoom(isize),
    Pause,
    Mouse,
    Glyphs,
    Save,
    Editor,
    QuickCopy,
    Versus,
    StopAll,
    NextFlow(isize),
    EditLoad,
    StopLoad,
    Sort,
    Reverse,
    Filter,
    OneGpu,
    MemoryDetail,
    Signal { kill: bool },
    Threshold,
    Trim,
    RunAll,
    ActiveTest,
    Repeat,
    Size,
    Contest,
    Step(isize),
    Seek(i64),
    Speed(isize),
    NextEvent,
    Notices,
    // The rest come only from clicks, apart from a jump to the start.
    Jump(f64),
    PickGpu(usize),
    PickFlow(usize),
    PickPane(LinksPane),
    PickProcess(usize),
    PickItem(usize),
    PickField(usize),
}

pub struct Binding {
    pub scope: Scope,
    /// How the keys are written in the footer and the help.
    pub label: &'static str,
    pub keys: &'static [(Key, Action)],
    /// Its word in the footer; empty for keys that only the help lists.
    pub word: &'static str,
    pub help: &'static str,
}

macro_rules! keymap {
    ($($scope:expr => { $($label:literal, $word:literal, $help:literal: $($key:expr => $action:expr),+;)+ })+) => {
        &[$($(Binding { scope: $scope, label: $label, keys: &[$(($key, $action)),+], word: $word, help: $help },)+)+]
    };
}

use Action as A;

pub const KEYMAP: &[Binding] = keymap! {
    Scope::Screens => {
        "1-5", "", "Traffic, Links, Memory, Lab, Doctor":
            Char('1') => A::Show(Tab::Traffic), Char('2') => A::Show(Tab::Links),
            Char('3') => A::Show(Tab::Memory), Char('4') => A::Show(Tab::Lab),
            Char('5') => A::Show(Tab::Doctor);
        "Tab", "", "next tab; Shift-Tab goes back": Key::Tab => A::NextTab(1), Key::BackTab => A::NextTab(-1);
        "↑↓ j k", "", "select": Key::Up => A::Vertical(-1), Key::Down => A::Vertical(1),
            Char('k') => A::Vertical(-1), Char('j') => A::Vertical(1);
        "Home End", "", "select the first or the last":
            Key::Home => A::Vertical(isize::MIN), Key::End => A::Vertical(isize::MAX);
        "PgUp PgDn", "", "scroll": Key::PageUp => A::Page(-1), Key::PageDown => A::Page(1);
        "space", "pause", "pause the view; loads and sampling go on": Char(' ') => A::Pause;
        "+ -", "zoom", "a shorter or longer time span in the charts":
            Char('+') => A::Zoom(-1), Char('=') => A::Zoom(-1), Char('-') => A::Zoom(1);
        "w", "save", "save the recent history as a recording": Char('w') => A::Save;
        "m", "", "mouse off, to select text, or on": Char('m') => A::Mouse;
        "b", "", "charts in braille or in blocks": Char('b') => A::Glyphs;
        "Esc", "", "go back, or clear the filter": Key::Esc => A::Back;
        "?", "help", "this help": Char('?') => A::Help, Key::F1 => A::Help;
        "q", "quit", "stop the loads and quit": Char('q') => A::Quit;
    }
    Scope::Always => {
        "Ctrl-C", "", "stop the loads and quit": Ctrl('c') => A::Quit;
        "Ctrl-Z", "", "stop the loads and suspend": Ctrl('z') => A::Suspend;
        "Ctrl-L", "", "draw the screen afresh": Ctrl('l') => A::Redraw;
    }
    Scope::Loads => {
        "c", "copy", "start a copy from the host to the selected GPU": Char('c') => A::QuickCopy;
        "l", "load", "choose or write a load": Char('l') => A::Editor;
        "v", "NVLink vs PCIe", "the same copy over NVLink and over PCIe": Char('v') => A::Versus;
        "x", "stop", "stop every load and experiment": Char('x') => A::StopAll;
        "[ ]", "", "select a load": Char('[') => A::NextFlow(-1), Char(']') => A::NextFlow(1);
        "e", "", "change the selected load": Char('e') => A::EditLoad;
        "d", "", "stop the selected load": Char('d') => A::StopLoad;
    }
    Scope::Replay => {
        ", .", "step", "one frame back or on": Char(',') => A::Step(-1), Char('.') => A::Step(1);
        "< >", "seek", "10 seconds back or on": Char('<') => A::Seek(-10), Char('>') => A::Seek(10);
        "{ }", "", "10 minutes back or on": Char('{') => A::Seek(-600), Char('}') => A::Seek(600);
        "0", "", "back to the start": Char('0') => A::Jump(0.0);
        "[ ]", "speed", "slower or faster": Char('[') => A::Speed(-1), Char(']') => A::Speed(1);
        "n", "next event", "jump to the next event": Char('n') => A::NextEvent;
        "N", "", "notices about the file": Char('N') => A::Notices;
    }
    Scope::Tab(Tab::Links) => {
        "←→", "view", "give one view the whole window": Key::Left => A::Horizontal(-1), Key::Right => A::Horizontal(1);
    }
    Scope::Tab(Tab::Memory) => {
        "←→", "GPU", "select a GPU": Key::Left => A::Horizontal(-1), Key::Right => A::Horizontal(1);
        "Enter", "detail", "the selected process in detail": Key::Enter => A::Accept;
        "i", "more", "the GPU's full account, MIG, host memory and log": Char('i') => A::MemoryDetail;
        "s", "sort", "sort by the next column": Char('s') => A::Sort;
        "r", "", "reverse the order": Char('r') => A::Reverse;
        "/", "filter", "filter by PID, user, job or command": Char('/') => A::Filter;
        "a", "", "processes of all GPUs, or of the selected one": Char('a') => A::OneGpu;
        "t K", "signal", "send SIGTERM or SIGKILL, after asking":
            Char('t') => A::Signal { kill: false }, Char('K') => A::Signal { kill: true };
        "p", "", "a pool load's next release threshold": Char('p') => A::Threshold;
        "T", "", "trim a pool load's pool": Char('T') => A::Trim;
    }
    Scope::Tab(Tab::Lab) => {
        "Enter", "run", "run the selected experiment": Key::Enter => A::Accept;
        "a", "run all", "run all that apply": Char('a') => A::RunAll;
        "←→", "GPU", "the GPU for experiments that need one": Key::Left => A::Horizontal(-1), Key::Right => A::Horizontal(1);
    }
    Scope::Tab(Tab::Doctor) => {
        "a", "active test", "test with copies, after saying what it will do": Char('a') => A::ActiveTest;
    }
    Scope::Versus => {
        "Enter", "run", "run the comparison": Key::Enter => A::Accept, Char('v') => A::Accept;
        "Esc", "back", "stop and go back": Key::Esc => A::Back;
        "r", "repeat", "repeat until stopped": Char('r') => A::Repeat;
        "↑↓←→", "pair", "change the source or the destination":
            Key::Up => A::Vertical(-1), Key::Down => A::Vertical(1),
            Key::Left => A::Horizontal(-1), Key::Right => A::Horizontal(1);
        "s", "size", "change the size of a copy": Char('s') => A::Size;
        "o", "other", "another comparison that this machine has": Char('o') => A::Contest;
        "x", "stop", "stop": Char('x') => A::StopAll;
    }
    Scope::Editor => {
        "Enter", "start", "start the load, or apply the change": Key::Enter => A::Accept;
        "Tab", "section", "presets, options or the spec itself": Key::Tab => A::NextTab(1), Key::BackTab => A::NextTab(-1);
        "↑↓", "select", "select a preset or an option": Key::Up => A::Vertical(-1), Key::Down => A::Vertical(1);
        "←→", "change", "change the option, or move in the spec": Key::Left => A::Horizontal(-1), Key::Right => A::Horizontal(1);
        "Esc", "cancel", "cancel": Key::Esc => A::Back;
    }
    Scope::Filter => {
        "Enter", "keep", "keep the filter": Key::Enter => A::Accept;
        "Esc", "clear", "clear the filter": Key::Esc => A::Back;
    }
    Scope::Question => {
        "y", "yes", "go ahead": Char('y') => A::Accept, Char('Y') => A::Accept;
        "n", "no", "do nothing": Char('n') => A::Back, Char('N') => A::Back, Key::Esc => A::Back;
        "q", "quit", "quit": Char('q') => A::Quit;
    }
    Scope::Sheet => {
        "↑↓", "scroll", "scroll": Key::Up => A::Vertical(-1), Key::Down => A::Vertical(1),
            Char('k') => A::Vertical(-1), Char('j') => A::Vertical(1),
            Key::PageUp => A::Page(-1), Key::PageDown => A::Page(1), Char(' ') => A::Page(1),
            Key::Home => A::Vertical(isize::MIN), Key::End => A::Vertical(isize::MAX);
        "Esc", "close", "close": Key::Esc => A::Back, Key::Enter => A::Back, Char('?') => A::Back;
        "q", "quit", "quit": Char('q') => A::Quit;
    }
};

pub fn bindings(scopes: &[Scope]) -> impl Iterator<Item = &'static Binding> {
    scopes.iter().flat_map(|scope| KEYMAP.iter().filter(move |binding| binding.scope == *scope))
}

pub fn action_for(key: Key, scopes: &[Scope]) -> Option<Action> {
    let mut keys = bindings(scopes).flat_map(|binding| binding.keys);
    keys.find(|entry| entry.0 == key).map(|entry| entry.1)
}

/// The key that does `action`, for hints inside panels.
pub fn label_of(action: Action) -> &'static str {
    let does_it = |binding: &&Binding| binding.keys.iter().any(|entry| entry.1 == action);
    KEYMAP.iter().find(does_it).map_or("", |binding| binding.label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_on_a_tab() {
        for (tab, source) in
            Tab::ALL.iter().flat_map(|tab| [(tab, Scope::Loads), (tab, Scope::Replay)])
        {
            let scopes = [Scope::Tab(*tab), source, Scope::Screens, Scope::Always];
            for (key, action) in bindings(&scopes).flat_map(|binding| binding.keys) {
                assert_eq!(action_for(*key, &scopes), Some(*action), "{key:?} on {tab:?}");
            }
        }
    }
}
