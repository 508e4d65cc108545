"""A compiler from the equations of a recurrent cell to fast C."""
