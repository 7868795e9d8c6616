"""Problems and notes as codes with parameters, and the catalogue that renders them."""

from monai_fbw.biometry.issues.issue import Issue, get_issue, get_issue_code, render_issue, render_issues
from monai_fbw.biometry.issues.template import Interface

__all__ = ["Interface", "Issue", "get_issue", "get_issue_code", "render_issue", "render_issues"]
