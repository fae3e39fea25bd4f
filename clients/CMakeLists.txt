hlod_add_folders(rpc hlo_run hloc pjrt)
