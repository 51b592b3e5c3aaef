supd_module(engine supd_spec)
