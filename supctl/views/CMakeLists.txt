supd_module(views supd_client)
