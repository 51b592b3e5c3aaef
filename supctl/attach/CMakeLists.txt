supd_module(attach supd_client)
