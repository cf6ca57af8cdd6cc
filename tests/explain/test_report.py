"""insitu report: what the page holds, and what a real browser makes of it."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser

import pytest

from benchmarks.shapes import ALL_SHAPES
from insitu.cli.main import run
from insitu.cli.process import exit_status
from tests.fuzz.generator import sample_from_seed
from tests.support import ROOT

MODEL = ROOT / "examples" / "models" / "llama_step.mlir"
ATTACK = "</title></style></code><script>document.title='broken'</script><img src=x onerror='a()'>"
HOSTILE = f"""\
func.func private @"{ATTACK}"(%a: tensor<4xf32, "{ATTACK}">) -> tensor<4xf32, "{ATTACK}"> {{
  %b = arith.addf %a, %a : tensor<4xf32, "{ATTACK}">
  %c = bufferization.alloc_tensor() copy(%b) : tensor<4xf32, "{ATTACK}"> loc("\\22>{ATTACK}":1:1)
  return %c : tensor<4xf32, "{ATTACK}">
}}
func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {{
  return %a : tensor<4xf32> // {ATTACK}
}}"""
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1100,800",
]
# Runs in a page that frames the report, since the report itself allows no script.
PROBE = """<body><iframe src="report.html%s" width="1060" height="700" onload="
const page = this.contentDocument, root = page.documentElement, all = s => [...page.querySelectorAll(s)];
const target = page.querySelector(':target'), style = this.contentWindow.getComputedStyle(page.body);
document.body.textContent = JSON.stringify({
  title: page.title, text: page.body.textContent.slice(0, 20000), foreign: all('script, img').length,
  boxes: all('rect').filter(box => box.getBoundingClientRect().height > 0).length,
  overflows: root.scrollWidth > root.clientWidth, height: root.scrollHeight,
  target: target && [target.textContent, target.getBoundingClientRect().top],
  colours: [style.color, style.backgroundColor].map(c => c.match(/\\d+/g).map(Number)),
})"></iframe></body>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data + " "

    def values(self, attribute):
        return [found[attribute] for _, found in self.tags if attribute in found]


@pytest.fixture
def report(tmp_path):
    def call(text, *flags, name="in.mlir"):
        source, output = tmp_path / name, tmp_path / "report.html"
        source.write_text(text)
        assert exit_status(run, ["report", str(source), "-o", str(output), *flags]) == 0
        return output.read_text(encoding="utf-8")

    return call


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")

    def call(*flags, fragment=""):
        probe = tmp_path / "probe.html"
        probe.write_text(PROBE % fragment)
        command = [chromium, *BROWSER_FLAGS, f"--user-data-dir={tmp_path / 'profile'}", *flags]
        command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command += ["--allow-file-access-from-files", "--dump-dom", probe.as_uri()]
        shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
        return json.loads(unescape(re.search(r"<body>(.*)</body>", shown.stdout, re.S)[1]))

    return call


def many_buffers(count):
    """All are live together, and each is a copy."""
    type_ = "tensor<16xf32>"
    lines = [f"func.func @f(%a: {type_}, %x: f32, %i: index) {{"]
    lines += [f"%t{n} = tensor.insert %x into %a[%i] : {type_}" for n in range(count)]
    lines += [f"%x{n} = tensor.extract %t{n}[%i] : {type_}" for n in range(count)]
    return "\n".join([*lines, "return }"])


def test_the_page_is_self_contained_and_its_links_resolve(report):
    html = report(MODEL.read_text())
    page = Page(html)
    assert not page.values("src") and "url(" not in html and "@import" not in html
    assert len(page.values("href")) > 10
    assert set(page.values("href")) <= {f"#{name}" for name in page.values("id")}
    for words in ("At the peak", "donate %arg1", "@forward", "reads %arg0"):
        assert words in page.text
    assert report(MODEL.read_text()) == html


def test_the_arena_is_shown_as_it_would_pack(report):
    offered, asked = (report(MODEL.read_text(), *flags) for flags in ([], ["--arena"]))
    assert "as --arena would pack it" in offered and "would pack" not in asked
    boxes = re.findall(r"<rect.*?</rect>", asked)
    assert boxes and boxes == re.findall(r"<rect.*?</rect>", offered)


def test_only_so_many_arenas_are_drawn(report):
    few, many = (report(ALL_SHAPES["many-spaces"].text(ops), "--arena") for ops in (200, 400))
    assert few.count("<svg") == many.count("<svg") > 32
    assert "more memory spaces" in Page(many).text


def test_the_peak_names_the_buffers_inside_an_arena(report):
    text = Page(report(many_buffers(3), "--arena", "--no-reorder")).text
    assert "At the peak: 3 items" in text
    assert all(f"%t{n} tensor<16xf32> in the arena" in text for n in range(3))


def test_an_unknown_peak_is_marked(report):
    html = report("func.func @f(%a: tensor<?xf32>) -> tensor<?xf32> { return %a : tensor<?xf32> }")
    assert "The peak is unknown: a buffer has a dynamic size" in html


def test_an_empty_module_has_a_page(report):
    assert "No function allocates anything" in report("module {}")


def test_hostile_text_stays_text(report):
    page = Page(report(HOSTILE, name="<img src=y>.mlir"))
    assert not {"script", "img"} & {tag for tag, _ in page.tags}
    assert ATTACK in page.text and "<img src=y>.mlir" in page.text


@pytest.mark.parametrize("seed", range(20))
def test_a_random_program_is_drawn_within_its_charts(report, seed):
    page = Page(report(sample_from_seed(seed).text, *["--arena"] * (seed % 2)))
    assert set(page.values("href")) <= {f"#{name}" for name in page.values("id")}
    for box in (found for tag, found in page.tags if tag == "rect"):
        assert 0 <= float(box["x"]) <= 1000 - float(box["width"])
        assert 0 <= float(box["y"]) <= 230 - float(box["height"])


def test_a_browser_runs_nothing_of_a_hostile_module(report, browse):
    report(HOSTILE)
    seen = browse()
    assert seen["title"].startswith("insitu: ") and seen["foreign"] == 0
    assert ATTACK in seen["text"] and not seen["overflows"]


@pytest.mark.parametrize(("scheme", "is_dark"), [(0, True), (1, False)])
def test_a_browser_follows_a_copy_to_its_line_in_light_and_dark(report, browse, scheme, is_dark):
    link = re.search(r'class="copy".*?href="(#L\d+)"', report(MODEL.read_text()))[1]
    seen = browse(f"--blink-settings=preferredColorScheme={scheme}", fragment=link)
    line, top = seen["target"]
    assert "tensor.insert_slice" in line and 0 <= top < 700
    ink, paper = (sum(colour) / 3 for colour in seen["colours"])
    assert (paper < ink) == is_dark and abs(paper - ink) > 150
    assert not seen["overflows"]


def test_a_browser_shows_ten_thousand_buffers(report, browse):
    html = report(many_buffers(10_000))
    assert len(html) < 4 << 20 and "And 9,500 more copies" in html
    seen = browse()
    assert seen["boxes"] == 10_000 and seen["height"] < 50_000
