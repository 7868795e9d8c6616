"""Result types, weight formulas, growth charts, gestational age and aggregation. No torch, no file access."""
