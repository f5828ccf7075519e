{
  "apiVersion": "v1",
  "kind": "Pod",
  "metadata": {
    "labels": {
      "revision": "3"
    },
    "name": "app",
    "uid": "5f0c9d1e-7a52-4c0b-9e37-2b8a6d41c7f3"
  },
  "spec": {
    "containers": [
      {
        "image": "image-3",
        "name": "app"
      }
    ]
  }
}
