apiVersion: v2
name: cache
description: A caching proxy, so that a busy shop asks its warehouse only now and then
version: 1.0.0
