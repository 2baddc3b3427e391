from tools import traits_table


def test_the_page_is_current():
    assert traits_table.PAGE.read_text("utf-8") == traits_table.page(), "run `make generate`"
    assert "| `retries` | yes |  | yes |  |  |  | yes |" in traits_table.page()
