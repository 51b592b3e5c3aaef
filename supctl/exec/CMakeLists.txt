supd_module(exec supd_client supd_process supd_snapshot)
