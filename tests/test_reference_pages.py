from docs.generate import pages


def test_the_reference_pages_match_the_code():
    outdated = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert not outdated, "run: python docs/generate.py"
