supd_module(attach supd_client)
supd_favour_size(supd_attach)
