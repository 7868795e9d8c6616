# Starts from the measuring route's weight and learns only a correction, for a small cohort.
name: residual
residual: true
