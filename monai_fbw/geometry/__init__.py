"""Points, boxes, shapes, fitting and affine transforms."""
