supd_module(views supd_client)
supd_favour_speed(status.cpp)
