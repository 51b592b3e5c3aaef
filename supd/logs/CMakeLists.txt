supd_module(logs supd_loop supd_spec)
