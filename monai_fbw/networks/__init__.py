"""The plane network, the frame encoders and the sweep regressors."""
