# Table 3, no AFS: RAFC chooses among K evenly spaced frames.
name: rafc_only
first_pass: even
selection: even
