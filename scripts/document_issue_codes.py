"""Write the catalogue's issue codes to docs/reference.md.

python scripts/document_issue_codes.py
"""

import re
from pathlib import Path

from monai_fbw.biometry.issues.catalogue import SUBJECTS

PAGE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
MARKER = "<!-- scripts/document_issue_codes.py writes the rest of this page. -->"


def render_page() -> str:
    """Return the page with one table for each subject after `MARKER`."""
    lines = [PAGE.read_text("utf-8").partition(MARKER)[0] + MARKER]
    for title, templates in SUBJECTS.items():
        lines += ["", f"### {title}", "", "| code | message |", "|---|---|"]
        for template in templates:
            message = re.sub(r"\{(\w+)[!:][^}]*\}", r"{\1}", template.message or template.remedy)
            lines.append(f"| `{template.code}` | {message} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
