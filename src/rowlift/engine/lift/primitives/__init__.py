"""Operations that have a Polars form. `lift.registry` says how to add one."""
