import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest

import spr_runtime as spr

SELECT = "select stacks.csv --tooling tooling.csv --min-interlock 0.05 --min-thickness 0.05"
VALID_IDS = ["=1+1", "<img src=x onerror=alert(1)>"]
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --allow-file-access-from-files --dump-dom"
)

# The report allows no script, so an enclosing page inspects the rendered result.
PROBE = """<iframe src="r.html" width="1100" height="900"></iframe><pre></pre><script>onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const width = (svg, query) => svg.querySelector(query).getBBox().width;
  document.querySelector("pre").textContent = JSON.stringify({
    ids: all("article h3 bdi").map(id => id.textContent),
    foreign: all("img, script, link").length,
    narrowest: Math.min(...all("td.sheets").map(cell => cell.clientWidth)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    interlocks: all(".section svg:first-child").map(svg => width(svg, "path.interlock_mm") / width(svg, ".scale")),
    curves: all(".section .force_band ~ .force_curve").length,
    feet: all(".section svg:first-child").map(svg => {
      const foot = svg.querySelector("circle.bottom_thickness_mm");
      const below = new DOMPoint(foot.cx.baseVal.value, foot.cy.baseVal.value + 20);
      return [...svg.querySelectorAll(".rivet, .top, .bottom")].filter(part => part.isPointInFill(below))
        .map(part => part.classList[0]);
    }),
  });
}</script>"""


def test_select_gives_each_stack_a_pair_or_a_reason(command, stacks):
    result = command(f"{SELECT} --json")
    assert result.status == 2 and result.err.count("error:") == 1 and "line 4" in result.err
    assert [set(pair) for pair in result.json["tooling"]] == [{"rivet", "die", "stacks"}]
    assert (result.json["tooling"][0]["stacks"], sorted(result.json["uncovered"])) == (VALID_IDS, ["heavy", "typo"])
    text = command(SELECT).out
    assert all(part in text for part in (": proven smallest", "Coupons", "top_thickness_mm is 3", "not a measurement"))


def test_select_exits_with_0_for_uncovered_stacks(command, stacks):
    stacks.write_text("top_material,top_mm,bottom_material,bottom_mm\nDP600,1.2,Al5754,2\n")
    result = command("select stacks.csv --tooling tooling.csv --min-interlock 5 --json --report r.html")
    assert (result.status, result.json["tooling"], result.json["uncovered"]) == (0, [], ["2"])
    assert "is past the minimum 5" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("line", [SELECT, "predict stacks.csv", "predict stacks.csv --min-interlock 5"])
def test_report_is_self_contained_and_escapes_text(command, stacks, line):
    command(f"{line} --report r.html")
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("<article") == 2 and VALID_IDS[1] in unescape(page) and "unknown material" in page
    assert not re.search(r'<img|<script|<link|url\(|href="[^#]', page)
    assert line == SELECT or re.search(r"not predicted: interlock_mm: <bdi>9,87", page)


def test_report_names_calibration_and_tuning(stacks, tmp_path):
    selection = spr.select(stacks, spr.Limits(min_interlock_mm=0), tmp_path / "tooling.csv")
    provenance = replace(selection.provenance, calibration="site.json", tuned_on="36 cuts")
    spr.save_report(replace(selection, provenance=provenance), tmp_path / "r.html")
    assert "tuned on 36 cuts, calibrated with site.json" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_report_renders_sections_to_scale_in_browser(command, stacks, tmp_path):
    records = command(f"{SELECT} --report r.html --json").json["stacks"]
    Path("probe.html").write_text(PROBE)
    flags = CHROMIUM_FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    browser = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(browser, capture_output=True, text=True, timeout=120, check=True).stdout
    probe = json.loads(unescape(re.search("<pre>(.*)</pre>", dom)[1]))
    assert (probe["ids"], probe["foreign"], probe["overflow"], probe["curves"]) == (VALID_IDS, 0, 0, 2)
    assert probe["narrowest"] > 150
    assert probe["interlocks"] == pytest.approx([stack["geometry"]["interlock_mm"] for stack in records], abs=0.011)
    assert all(parts in (["top"], ["bottom"]) for parts in probe["feet"])


@pytest.mark.parametrize("name", ["plan.csv", "plan.xlsx"])
def test_select_plan_round_trips_with_user_columns(command, name):
    Path("body.csv").write_text(
        "Joint ID,Location,Top material,Top thickness,Bottom material,Bottom thickness,Head height,Rivet,Die,Count\n"
        "J1,Roof,DP600,1.2,Al5754,2.0,,C50644A,DG09-160,48\n"
        "J2,=Sill,DC04,1.0,Al5754,2.2,0,C5.3x5.0 H2,FM 090 2016,7\n"
        "J3,Too thick,DP600,7,Al5754,2.0,,,,1\n"
    )
    Path("rivets.csv").write_text("name,diameter_mm,length_mm,hardness\nK-50,5.3,5.0,H4\nK-55,5.3,5.5,H4\n")
    Path("dies.csv").write_text("name,diameter_mm,depth_mm\nD-16,10,1.6\nD-20,10,2.0\n")
    Path("have.csv").write_text("rivet,die,gun\nk-55,d-16,7\n")
    options = "--rivets rivets.csv --dies dies.csv --min-interlock 0.1 --min-head-height -0.3 --max-head-height 0.3"
    result = command(f"select body.csv {options} --have have.csv --out {name} --report r.html --json")
    assert (result.status, result.json["pairs_offered"], result.json["new_pairs"]) == (0, 4, [])
    assert "no pair: 1" in result.err
    confirmed = command(f"predict {name} {options}")
    assert confirmed.status == 0
    columns = ("id", "Location", "Count", "rivet", "die", "input_Rivet", "verdict")
    assert [tuple(map(row.get, columns)) for row in confirmed.rows] == [
        ("J1", "Roof", "48", "K-55", "D-16", "C50644A", "OK"),
        ("J2", "'=Sill", "7", "K-55", "D-16", "C5.3x5.0 H2", "OK"),
    ]
    heights = [float(row["input_head_height_mm"]) for row in confirmed.rows]
    assert heights == [result.json["stacks"][0]["head_height_mm"], 0]
    page = Path("r.html").read_text(encoding="utf-8")
    assert re.search(r"<time>\d{4}-\d\d-\d\d</time>", page) and '<td class="passthrough">Roof</td>' in page
    assert "would overwrite an input" in command(f"select body.csv {options} --have have.csv --out have.csv").err


def test_select_writes_outputs_if_all_rows_are_invalid(command, stacks):
    stacks.write_text("top_material,top_mm,bottom_material,bottom_mm\nDP60,1.2,Al5754,2\n")
    result = command(f"{SELECT} --json --report r.html --out plan.csv")
    assert (result.status, result.json["causes"]) == (2, {"The row cannot be read": ["2"]})
    assert Path("plan.csv").read_text().count("\n") == 1 and "did you mean" in Path("r.html").read_text("utf-8")
