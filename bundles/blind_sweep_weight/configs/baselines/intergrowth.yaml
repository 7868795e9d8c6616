# Table 2, on evaluate.yaml: INTERGROWTH-21st's formula on the manifest's hc_mm and ac_mm.
name: intergrowth
method: intergrowth
