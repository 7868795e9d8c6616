"""The templates of all subjects, indexed by code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain

from monai_fbw.biometry.issues import corrections, evaluation, exams, hosts, inputs, planes, regressor, scale, server
from monai_fbw.biometry.issues.template import Template


def build_catalogue(tables: Iterable[Iterable[Template]]) -> Mapping[str, Template]:
    """Index the templates of `tables` by code.

    Raises:
        ValueError: Two templates have the same code.
    """
    catalogue: dict[str, Template] = {}
    for template in chain.from_iterable(tables):
        if template.code in catalogue:
            raise ValueError(f"The issue code {template.code!r} is defined twice.")
        catalogue[template.code] = template
    return catalogue


#: The templates by the title of their subject in docs/reference.md.
SUBJECTS = {
    "Inputs": inputs.TEMPLATES,
    "Scale": scale.TEMPLATES,
    "Planes and weights": planes.TEMPLATES,
    "Exams": exams.TEMPLATES,
    "Corrections and outputs": corrections.TEMPLATES,
    "Evaluation": evaluation.TEMPLATES,
    "Sweep regressor and training": regressor.TEMPLATES,
    "MONAI Label and Deploy": hosts.TEMPLATES,
    "Server": server.TEMPLATES,
}
CATALOGUE = build_catalogue(SUBJECTS.values())
