"""The text prompts of a vision-language encoder's anatomy concepts."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_fbw.biometry.issues import Issue
from monai_fbw.errors import InputError

#: The concept that competes with all the others, so that an empty frame has no best anatomy.
BACKGROUND = "background"

_TEMPLATES = (
    "Prenatal sonogram of {}.",
    "This obstetric scan passes through {}.",
    "A grey-scale ultrasound frame in which one sees {}.",
    "Third-trimester sonography, with the probe over {}.",
    "B-mode picture of a pregnancy that shows {}.",
)
_SUBJECTS = {
    "abdomen": "the fetal abdomen in cross-section, with stomach and umbilical vein",
    "brain": "the fetal head, with the skull around the brain",
    "femur": "the fetal thigh, with the shaft of the femur",
    "heart": "the fetal chest, with the chambers of the heart",
    "kidney": "the fetal kidneys on either side of the spine",
    "lips_nose": "the fetal lips and nostrils",
    "profile": "the fetal face from the side",
    "spine": "the row of fetal vertebrae",
    "cervix": "the maternal cervix",
}
PROMPTS: Mapping[str, Sequence[str]] = {
    **{concept: [template.format(subject) for template in _TEMPLATES] for concept, subject in _SUBJECTS.items()},
    BACKGROUND: [
        "A dark ultrasound frame from a probe that does not touch the skin.",
        "Sonogram of the maternal abdominal wall, with no fetus in view.",
        "Sonogram of placenta and amniotic fluid only.",
        "An ultrasound frame hidden by acoustic shadow.",
        "Blurred speckle with no recognisable anatomy.",
    ],
}


def read_prompts(path: str | Path) -> dict[str, list[str]]:
    """Read a JSON file of the form `{"concept": ["prompt", ...]}`, as FetalCLIP's repository uses.

    Raises:
        InputError: The file is unreadable, or has another form.
    """
    try:
        prompts = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(Issue("prompts_invalid", file=path, cause=str(error))) from error
    if not isinstance(prompts, dict) or not prompts.keys() - {BACKGROUND}:
        raise InputError(Issue("prompts_invalid", file=path, cause="it has no anatomy concept"))
    for concept, texts in prompts.items():
        if not (isinstance(texts, list) and texts and all(isinstance(text, str) and text.strip() for text in texts)):
            raise InputError(Issue("prompts_invalid", file=path, cause=f"{concept!r} has no list of prompts"))
    return prompts
