package registry

// Handle is embedded in inspect.Client. It has no exported method, so the other
// stages can reach the client behind that type without it becoming public API.
type Handle struct{ client *Client }

func (h Handle) registryClient() *Client { return h.client }

// Handle returns the handle of c.
func (c *Client) Handle() Handle { return Handle{c} }

// Of returns the client behind an *inspect.Client.
func Of(holder interface{ registryClient() *Client }) *Client { return holder.registryClient() }
