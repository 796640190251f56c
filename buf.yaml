version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # Every operation streams the same OperationEvent, so that one piece of client code follows all.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    # The strictest set: Python and TypeScript callers import by file name.
    - FILE
