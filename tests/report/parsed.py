"""A page as its elements and its text."""

from html.parser import HTMLParser


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.text = ""
        self.outside_code = ""
        self._code = 0
        self.feed(html.encode().decode().split("</style>", 1)[-1])

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        self._code += tag == "code"

    def handle_endtag(self, tag):
        self._code -= tag == "code"

    def handle_data(self, data):
        self.text += data
        self.outside_code += "" if self._code else data

    @property
    def tags(self):
        return [tag for tag, _ in self.elements]

    def values(self, attribute):
        return [attrs[attribute] for _, attrs in self.elements if attribute in attrs]
