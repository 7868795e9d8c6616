# Table 3, neither module: K evenly spaced frames under a flat prior.
name: neither
first_pass: even
selection: even
rafc: false
