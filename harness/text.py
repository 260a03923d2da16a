"""Text from a case, a file's name or an error, on its way into a file of ours."""

import re

_UNFIT = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """With an escape for each control character but a line feed or tab, and for what is not Unicode."""
    return _UNFIT.sub(lambda found: ascii(found[0])[1:-1], text)
