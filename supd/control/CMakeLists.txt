supd_module(control supd_loop supd_protocol)
