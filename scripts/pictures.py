#!/usr/bin/env python3
"""Pictures of the dashboard. Needs Pillow and DejaVu Sans Mono; `demo` needs tmux too.

tmux capture-pane -e -p > screen.txt
scripts/pictures.py still screen.txt screen.png [--light]
scripts/pictures.py demo target/release/gpulinktop assets/pictures/demo.gif
"""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

Rgb = tuple[int, int, int]

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10
DARK: tuple[Rgb, Rgb] = ((216, 220, 226), (18, 20, 25))
LIGHT: tuple[Rgb, Rgb] = ((32, 35, 40), (253, 253, 251))
XTERM = (
    "000000 cd0000 00cd00 cdcd00 0000ee cd00cd 00cdcd e5e5e5 "
    "7f7f7f ff0000 00ff00 ffff00 5c5cff ff00ff 00ffff ffffff"
)
# Fonts leave gaps between these, so they are drawn: the arms left, right, up and down.
LINES = {
    "─": "lr",
    "│": "ud",
    "├": "udr",
    "┤": "udl",
    "└": "ur",
    "╭": "rd",
    "╮": "ld",
    "╰": "ur",
    "╯": "ul",
}
SHADES = {"░": 70, "▒": 128, "▓": 190}


@dataclass(frozen=True)
class Style:
    color: Rgb | None = None
    bold: bool = False
    reverse: bool = False


def indexed(index: int) -> Rgb:
    if index < 16:
        red, green, blue = bytes.fromhex(XTERM.split()[index])
    elif index < 232:
        levels = (0, 95, 135, 175, 215, 255)
        red, green, blue = (levels[(index - 16) // step % 6] for step in (36, 6, 1))
    else:
        red = green = blue = 8 + 10 * (index - 232)
    return red, green, blue


def restyled(style: Style, parameters: str) -> Style:
    codes = iter(int(code or 0) for code in parameters.split(";"))
    for code in codes:
        if code == 0:
            style = Style()
        elif code in (1, 22):
            style = replace(style, bold=code == 1)
        elif code in (7, 27):
            style = replace(style, reverse=code == 7)
        elif code == 39:
            style = replace(style, color=None)
        elif 30 <= code <= 37 or 90 <= code <= 97:
            style = replace(style, color=indexed(code % 10 + (8 if code >= 90 else 0)))
        elif code == 38 and next(codes) == 5:
            style = replace(style, color=indexed(next(codes)))
        elif code == 38:
            style = replace(style, color=(next(codes), next(codes), next(codes)))
    return style


def columns_of(glyph: str) -> int:
    return 2 if unicodedata.east_asian_width(glyph) in "WF" else 1


def cells(dump: str) -> Iterator[tuple[int, int, str, Style]]:
    """Each character's column, row and style. A style carries over to the next line."""
    style = Style()
    for row, line in enumerate(dump.splitlines()):
        column = 0
        for parameters, glyph in re.findall(r"\x1b\[([0-9;]*)m|(.)", line):
            if glyph:
                yield column, row, glyph, style
                column += columns_of(glyph)
            else:
                style = restyled(style, parameters)


@cache
def font(*, bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(f"DejaVuSansMono{'-Bold' if bold else ''}.ttf", 15)


def block(glyph: str) -> tuple[float, float, float, float] | None:
    """The part of its cell that a block element fills, in eighths."""
    code = ord(glyph)
    if 0x2581 <= code <= 0x2588:
        return 0, 0x2588 - code, 8, 8
    if 0x2589 <= code <= 0x258F:
        return 0, 0, 0x2590 - code, 8
    return {"▀": (0, 0, 8, 4), "▔": (0, 0, 8, 1)}.get(glyph)


@cache
def mask(glyph: str, *, bold: bool) -> Image.Image:
    width, height = CELL_WIDTH * columns_of(glyph), CELL_HEIGHT
    image = Image.new("L", (width, height), SHADES.get(glyph, 0))
    draw = ImageDraw.Draw(image)
    if 0x2800 <= ord(glyph) <= 0x28FF:
        dots = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))
        for bit, (across, down) in enumerate(dots):
            if ord(glyph) >> bit & 1:
                x, y = 1 + across * 4, round(0.6 + down * height / 4)
                draw.rectangle((x, y, x + 2, y + 2), fill=255)
    elif part := block(glyph):
        left, top, right, bottom = (side / 8 for side in part)
        box = (
            left * width,
            round(top * height),
            round(right * width) - 1,
            round(bottom * height) - 1,
        )
        draw.rectangle(box, fill=255)
    elif glyph in LINES:
        x, y = width // 2, height // 2
        bend = 3 if glyph in "╭╮╰╯" else 0
        steps = {"l": (-1, 0), "r": (1, 0), "u": (0, -1), "d": (0, 1)}
        arms = [steps[arm] for arm in LINES[glyph]]
        draw.line([(x + dx * bend, y + dy * bend) for dx, dy in arms], fill=255)
        for dx, dy in arms:
            draw.line(
                (x + dx * bend, y + dy * bend, x + dx * width, y + dy * height),
                fill=255,
            )
    elif glyph not in SHADES:
        draw.text((0, 14), glyph, font=font(bold=bold), fill=255, anchor="ls")
    return image


def render(dump: str, *, light: bool = False, columns: int = 0) -> Image.Image:
    text, background = LIGHT if light else DARK
    placed = list(cells(dump))
    columns = max([columns, *(cell[0] + 1 for cell in placed)])
    size = (
        columns * CELL_WIDTH + 2 * MARGIN,
        len(dump.splitlines()) * CELL_HEIGHT + 2 * MARGIN,
    )
    image = Image.new("RGB", size, background)
    for column, row, glyph, style in placed:
        shape, color = mask(glyph, bold=style.bold), style.color or text
        x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        box = (x, y, x + shape.width, y + shape.height)
        if style.reverse:
            image.paste(color, box)
        image.paste(background if style.reverse else color, box, shape)
    return image


def demo(binary: Path, target: Path) -> None:
    """Films the real binary on the simulated machine, whose header says that it is one."""
    columns, rows, pause = 100, 32, 0.5
    tmux = ["tmux", "-u", "-f", "/dev/null", "-L", f"gpulinktop-pictures-{os.getpid()}"]
    program = [
        "env",
        "-u",
        "NO_COLOR",
        "COLORTERM=truecolor",
        "LC_ALL=C.UTF-8",
        str(binary.resolve()),
    ]
    size = ["-x", str(columns), "-y", str(rows)]
    subprocess.run(
        [*tmux, "new-session", "-d", *size, *program, "--demo", "--config=/dev/null"],
        check=True,
    )
    frames: list[Image.Image] = []
    try:
        # Lets the charts fill first.
        time.sleep(20)
        subprocess.run([*tmux, "send-keys", "+"], check=True)
        for keys, seconds in (("", 3), ("v", 2), ("r", 14)):
            if keys:
                subprocess.run([*tmux, "send-keys", keys], check=True)
            for _ in range(round(seconds / pause)):
                time.sleep(pause)
                dump = subprocess.check_output(
                    [*tmux, "capture-pane", "-e", "-p", "-N"], encoding="utf-8"
                )
                if "simulated" not in dump:
                    raise SystemExit(f"the screen does not say that it is simulated:\n{dump}")
                frames.append(render(dump, columns=columns))
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)
    # One palette for all frames, so that only what changes is stored.
    sample = Image.new("RGB", (frames[0].width, 2 * frames[0].height))
    sample.paste(frames[0], (0, 0))
    sample.paste(frames[-1], (0, frames[0].height))
    palette = sample.quantize(128, Image.Quantize.MAXCOVERAGE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        target,
        save_all=True,
        append_images=rest,
        duration=pause * 1000,
        loop=0,
        optimize=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=["still", "demo"])
    parser.add_argument("source", type=Path, help="a capture for `still`, the binary for `demo`")
    parser.add_argument("target", type=Path)
    parser.add_argument("--light", action="store_true", help="a still on a light background")
    arguments = parser.parse_args()
    if arguments.kind == "demo":
        demo(arguments.source, arguments.target)
    else:
        dump = arguments.source.read_text(encoding="utf-8")
        render(dump, light=arguments.light).save(arguments.target, optimize=True)


if __name__ == "__main__":
    main()
