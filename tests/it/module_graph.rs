//! Keeps the names of types distinct, and the imports between files free of circles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::{Item, UseTree};

/// A path from the crate's root, such as `["sim", "plan", "Plan"]`.
type ItemPath = Vec<String>;
type Modules = BTreeMap<ItemPath, Module>;

/// What one file declares at its top level, which leaves out its unit tests.
#[derive(Default)]
struct Module {
    text: String,
    types: Vec<String>,
    imports: Vec<Import>,
}

struct Import {
    /// The name by which the file, and anyone that it re-exports to, knows the item.
    name: String,
    path_as_written: Vec<String>,
}

impl Module {
    fn add(&mut self, items: &[Item]) {
        for item in items {
            match item {
                Item::Struct(item) => self.types.push(item.ident.to_string()),
                Item::Enum(item) => self.types.push(item.ident.to_string()),
                Item::Trait(item) => self.types.push(item.ident.to_string()),
                Item::Use(item) => self.add_imports(&[], &item.tree),
                // Macros such as `keywords!` wrap ordinary declarations.
                Item::Macro(item) => {
                    if let Ok(body) = item.mac.parse_body::<syn::File>() {
                        self.add(&body.items);
                    }
                }
                _ => {}
            }
        }
    }

    fn add_imports(&mut self, prefix: &[String], tree: &UseTree) {
        let (last, name) = match tree {
            UseTree::Path(path) => {
                return self.add_imports(&joined(prefix, &path.ident.to_string()), &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_imports(prefix, tree));
            }
            UseTree::Name(used) => (used.ident.to_string(), used.ident.to_string()),
            UseTree::Rename(used) => (used.ident.to_string(), used.rename.to_string()),
            UseTree::Glob(_) => ("self".to_owned(), "*".to_owned()),
        };
        self.imports.push(Import { name, path_as_written: joined(prefix, &last) });
    }
}

fn joined(path: &[String], name: &str) -> ItemPath {
    [path, &[name.to_owned()]].concat()
}

fn read_modules(folder: &Path, parent: &[String]) -> Modules {
    let mut modules = Modules::new();
    for entry in fs::read_dir(folder).expect("a folder") {
        let file = entry.expect("an entry").path();
        let name = file.file_stem().expect("a name").to_string_lossy();
        if file.is_dir() {
            modules.extend(read_modules(&file, &joined(parent, &name)));
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&file).expect("text");
            let items = syn::parse_file(&text).expect("Rust").items;
            let mut module = Module { text, ..Module::default() };
            module.add(&items);
            let path = if name == "mod" { parent.to_vec() } else { joined(parent, &name) };
            modules.insert(path, module);
        }
    }
    modules
}

fn crate_modules() -> Modules {
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[])
}

/// Finds the file that defines an import, through any re-exports. Other crates' items have none.
fn defining_module(modules: &Modules, importer: &[String], import: &Import) -> Option<ItemPath> {
    let mut here = importer.to_vec();
    for (position, segment) in import.path_as_written.iter().enumerate() {
        match segment.as_str() {
            "crate" => here.clear(),
            "super" => _ = here.pop(),
            "self" => {}
            child if modules.contains_key(&joined(&here, child)) => here.push(child.to_owned()),
            _ if position == 0 => return None,
            item => {
                return match modules.get(&here)?.imports.iter().find(|other| other.name == item) {
                    Some(re_export) => defining_module(modules, &here, re_export),
                    None => Some(here),
                };
            }
        }
    }
    Some(here)
}

/// A file depends on what it imports, and on the child modules that it names without an import.
fn dependencies(modules: &Modules, path: &ItemPath) -> BTreeSet<ItemPath> {
    let module = &modules[path];
    let imported = module.imports.iter().filter_map(|one| defining_module(modules, path, one));
    let children = (module.text.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c)))
        .filter_map(|word| Some(joined(path, word.split_once("::")?.0)));
    imported.chain(children).filter(|other| other != path && modules.contains_key(other)).collect()
}

/// Searches depth first. `trail` leads to `path`, and `cleared` holds files that lead to no circle.
fn assert_no_circle(
    modules: &Modules,
    path: &ItemPath,
    trail: &[String],
    cleared: &mut BTreeSet<ItemPath>,
) {
    let name = path.join("::");
    if let Some(start) = trail.iter().position(|earlier| *earlier == name) {
        panic!("the imports run in a circle: {} -> {name}", trail[start..].join(" -> "));
    }
    if !cleared.contains(path) {
        for next in dependencies(modules, path) {
            assert_no_circle(modules, &next, &joined(trail, &name), cleared);
        }
        cleared.insert(path.clone());
    }
}

#[test]
fn no_two_types_share_a_name() {
    let mut homes: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (path, module) in crate_modules() {
        for name in module.types {
            homes.entry(name).or_default().push(path.join("::"));
        }
    }
    homes.retain(|_, modules| modules.len() > 1);
    assert!(homes.is_empty(), "these names stand for more than one type: {homes:?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let modules = crate_modules();
    let mut cleared = BTreeSet::new();
    for path in modules.keys() {
        assert_no_circle(&modules, path, &[], &mut cleared);
    }
}
