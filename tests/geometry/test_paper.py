import re

from paper.__main__ import main


def test_the_page_is_self_contained_and_finds_the_papers_results(tmp_path, monkeypatch):
    monkeypatch.setattr("paper.recovery._OVERSAMPLINGS", (3.5,))
    monkeypatch.setattr("paper.recovery._CONDITIONS", (1,))
    main(["--trials", "1", "--output", str(tmp_path / "paper.html")])
    page = (tmp_path / "paper.html").read_text()
    assert re.findall(r'(?:src|href)="(\w+)', page) == ["data"] * 8
    assert "5 at a = 1, 5 at a = 2, 9 at a = 3" in page and "changes sign at a = 2.000000" in page
    assert re.search(r"Of [1-9]\d*, 0 violate", page)
    assert page[page.index('id="recovery"') :].count("<td>100") == 4
    optimisers = page[page.index('id="optimisers"') :]
    assert re.findall("<td>(strict saddle|optimal)", optimisers) == ["strict saddle", "optimal", "optimal"]
