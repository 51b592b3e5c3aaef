supd_module(supervisord supd_daemon)
