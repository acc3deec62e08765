"""The ways in which a run gets its model: in closed form, by gradient steps, or from a teacher."""
