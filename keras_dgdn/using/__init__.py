"""Using a trained model: opening it, and predicting, drawing, sorting and scoring with it."""
