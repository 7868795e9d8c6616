# Table 2, on evaluate.yaml: Hadlock's formula on the manifest's bpd_mm, hc_mm, ac_mm and fl_mm.
name: hadlock4
method: hadlock4
