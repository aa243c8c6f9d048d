package imagescan

import (
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// Links tie containers to the ConfigMaps that their variables come from. The zero value has none.
type Links struct {
	// data is that of each ConfigMap, by namespace and name.
	data map[[2]string]*yaml.Node
	// vars are the variables that each container takes from ConfigMaps.
	vars map[*yaml.Node]map[string]string
	// names gives a ConfigMap's value the variable that says most firmly that it is an image.
	names map[*yaml.Node]name
}

// Link follows valueFrom and envFrom among objects that are applied together.
func Link(objects []*yaml.Node) Links {
	l := Links{data: map[[2]string]*yaml.Node{}, vars: map[*yaml.Node]map[string]string{}, names: map[*yaml.Node]name{}}
	for _, object := range objects {
		if document.String(object, "kind") == "ConfigMap" {
			l.data[[2]string{document.String(object, "metadata", "namespace"), document.String(object, "metadata", "name")}] = document.Get(object, "data")
		}
	}
	for _, object := range objects {
		l.follow(object)
	}
	return l
}

// MoveTo links one more object, and lets go of the containers of those before it.
func (l Links) MoveTo(object *yaml.Node) {
	clear(l.vars)
	l.follow(object)
}

func (l Links) follow(object *yaml.Node) {
	if len(l.data) > 0 && !HoldsNoImages(object) {
		l.walk(document.Get(object, "spec"), func(ref *yaml.Node) *yaml.Node {
			return l.data[[2]string{document.String(object, "metadata", "namespace"), document.String(ref, "name")}]
		})
	}
}

func (l Links) walk(node *yaml.Node, configMap func(ref *yaml.Node) *yaml.Node) {
	if node == nil || len(node.Content) == 0 {
		return
	}
	for _, source := range document.Items(node, "envFrom") {
		for key, value := range document.Pairs(configMap(document.Get(source, "configMapRef"))) {
			l.add(node, document.String(source, "prefix")+key.Value, value)
		}
	}
	for _, item := range document.Items(node, "env") {
		ref := document.Get(item, "valueFrom", "configMapKeyRef")
		if value := document.Get(configMap(ref), document.String(ref, "key")); value != nil {
			l.add(node, document.String(item, "name"), value)
		}
	}
	for _, child := range node.Content {
		l.walk(child, configMap)
	}
}

func (l Links) add(container *yaml.Node, variable string, value *yaml.Node) {
	if l.vars[container] == nil {
		l.vars[container] = map[string]string{}
	}
	l.vars[container][variable] = document.String(value)
	if n := readName(variable); n.says > l.names[value].says {
		l.names[value] = n
	}
}

// name returns what a map's value is called: by its key, or by a variable that says more.
func (l Links) name(key string, value *yaml.Node) name {
	own := readName(key)
	if linked := l.names[value]; linked.says > own.says {
		return linked
	}
	return own
}
