"""Dense, readable versions of the models. They share no code with the engine, which is tested against them."""
