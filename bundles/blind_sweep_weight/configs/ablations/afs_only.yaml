# Table 3, no RAFC: all K frames reach the regressor, with their confidence as its prior.
name: afs_only
rafc: false
