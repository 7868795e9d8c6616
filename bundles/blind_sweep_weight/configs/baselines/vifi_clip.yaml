# Table 2, ViFi-CLIP: the mean of evenly spaced frames' features. Put fetalclip.yaml before this for a CLIP encoder.
name: vifi_clip
first_pass: even
selection: even
rafc: false
pooling: mean
