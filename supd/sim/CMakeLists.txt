supd_module(sim supd_engine)
