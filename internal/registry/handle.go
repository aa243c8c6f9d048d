package registry

// Handle is embedded in inspect.Client. It has no exported method, so the other
// stages can reach the client behind that type without it becoming public API.
type Handle struct{ client *Client }

func (h Handle) registryClient() *Client { return h.client }

// Handle returns the handle of c.
func (c *Client) Handle() Handle { return Handle{c} }

// Holder is an *inspect.Client.
type Holder interface{ registryClient() *Client }

// Of returns the client behind holder.
func Of(holder Holder) *Client { return holder.registryClient() }
