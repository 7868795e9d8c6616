"""The coded concepts of an OB-GYN Ultrasound Procedure Report (PS3.16, TID 5000) that need more than pydicom's name.

`DCM`, `LN`, `SCT` and `UCUM` are pydicom's dictionaries of those coding schemes.
"""

from __future__ import annotations

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from monai_fbw.biometry.results import BpdConvention

DCM, LN, SCT, UCUM = codes.DCM, codes.LN, codes.SCT, codes.UCUM
STANDARD_SCHEMES = ("DCM", "LN", "SCT", "SRT", "UCUM")
OWN_MANUFACTURER = "monai_fbw"

#: TAD and APAD are omitted: ours are an ellipse's axes, and the codes mean anatomical directions.
LENGTHS = {
    "bpd": LN.BiparietalDiameter,
    "ofd": LN.OccipitalFrontalDiameter,
    "hc": LN.HeadCircumference,
    "ac": LN.AbdominalCircumference,
    "fl": LN.FemurLength,
}
#: With the meanings of CID 3627, which importers display. pydicom's are SNOMED's long ones.
MEAN = SCT.MeanValueOfPopulation._replace(meaning="Mean")
MEDIAN = SCT.MedianValueOfPopulation._replace(meaning="Median")

#: The standard has no code for a selected median, for a BPD's convention, or for our issue codes.
PRIVATE_SCHEME = "99MONAIFBW"
MEDIAN_CHOSEN = Code("MEDIAN", PRIVATE_SCHEME, "Median value chosen")
ISSUE_CODE = Code("ISSUE", PRIVATE_SCHEME, "Issue code")
BPD_CONVENTIONS = {
    "outer-outer": Code("BPD-OO", PRIVATE_SCHEME, "Outer to outer edge of the skull"),
    "outer-inner": Code("BPD-OI", PRIVATE_SCHEME, "Outer to inner edge of the skull"),
}
#: The standard's tables that are made for one convention, by code value.
BPD_TABLES: dict[str, BpdConvention] = {
    "33087-8": "outer-outer",
    "33152-0": "outer-outer",
    "33086-0": "outer-inner",
    "33556-2": "outer-inner",
}
#: By `Weight.method` and `Weight.chart`. One that has no code is cited as text.
EQUATIONS = {
    "hadlock4": LN.EFWByACBPDFLHCHadlock1985,
    "hadlock3": LN.EFWByACFLHCHadlock1985,
    "hadlock_bpd_ac_fl": LN.EFWByACBPDFLHadlock1985,
    "hadlock_ac_fl": LN.EFWByACFLHadlock1985,
    "hadlock1991": DCM.FWPByGAHadlock1991,
}

#: pydicom's dictionaries lack these three. Scanners write both codes of the last menstrual period.
FETUS_ID = Code("11951-1", "LN", "Fetus ID")
LMP = (LN.LMP, Code("11955-2", "LN", "LMP"))
GRAMS = Code("g", "UCUM", "g")
FETUS_NAMES = (FETUS_ID, DCM.SubjectID, DCM.FetusNumber)
FETUS_COUNTS = (LN.NumberOfFetusesByUS, DCM.NumberOfFetuses)
