# Table 3, both modules: the whole model.
name: afs_rafc
selection: anatomy
rafc: true
