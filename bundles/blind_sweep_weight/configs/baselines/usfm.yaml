# Table 2: the mean of USFM's features. Pass its USFM_latest.pth as encoder_weights.
name: usfm
encoder_name: usfm
first_pass: even
selection: even
rafc: false
pooling: mean
