# Table 2: ResNet-50 features of evenly spaced frames, pooled by weighted-average attention.
name: resnet50_waa
encoder_name: resnet50
first_pass: even
selection: even
rafc: false
pooling: attention
