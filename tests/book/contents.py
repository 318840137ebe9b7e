from sphinx_external_toc.parsing import parse_toc_yaml

from tools import ROOT


def pages():
    """The name of each page in the book's contents, such as `chapters/index`."""
    return list(parse_toc_yaml(ROOT / "_toc.yml"))
