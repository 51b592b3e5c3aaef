supd_module(watch supd_loop supd_spec)
