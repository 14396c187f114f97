"""Using trained weights: pure functions, their bulk forms, the public model and its export."""
