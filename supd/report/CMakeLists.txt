supd_module(report supd_engine supd_sim supd_config)
