# Table 2, SelectGA: of the frames that show anatomy, one from each cluster of ResNet-50 features.
name: selectga
encoder_name: resnet50
first_pass: cheap
selection: clusters
rafc: false
pooling: attention
