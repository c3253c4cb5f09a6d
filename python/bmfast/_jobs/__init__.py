"""The ready-made jobs. Each builds a problem, hands it to the engine, and reads the answer."""
